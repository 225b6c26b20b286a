# The task types of each plugin in cmd/flytepropeller. make generate writes this file.
athena:
- hive
- presto
aws_array:
- aws-batch
- container_array
bigquery:
- bigquery_query_job_task
container:
- container
- python-task
- raw-container
dask:
- dask
databricks:
- spark
echo:
- echo
k8s-array:
- container_array
mpi:
- mpi
oom-dask:
- dask
oom-mpi:
- mpi
oom-pod:
- container
- python-task
- raw-container
- sidecar
oom-pytorch:
- pytorch
oom-ray:
- ray
oom-spark:
- spark
oom-tensorflow:
- tensorflow
pod:
- container
- python-task
- raw-container
- sidecar
pytorch:
- pytorch
ray:
- ray
sidecar:
- sidecar
snowflake:
- snowflake
spark:
- spark
tensorflow:
- tensorflow

import tarfile

from flyteidl.admin.task_pb2 import TaskSpec
from support import ANNOTATION, ROOT, run


def test_examples_are_packaged_with_their_policies(tmp_path):
    package = tmp_path / "package.tgz"
    modules = [f"--pkgs={name}" for name in ("growing", "learning", "scaling", "capacity_planning")]
    command = ["pyflyte", *modules, "package", "--image", "example:1", "-o", str(package)]
    assert "RuntimeWarning" not in run(command, ROOT / "examples")

    with tarfile.open(package) as archive:
        files = [archive.extractfile(m).read() for m in archive if m.name.endswith("_1.pb")]
    tasks = [TaskSpec.FromString(file).template for file in files]
    policies = {task.id.name: task.metadata.metadata.annotations[ANNOTATION] for task in tasks}
    assert all(policies.values())
    assert policies["growing.load"] == "factor=2,limit=2Gi,retries=3"
    assert policies["learning.summarise"] == "retries=3,learn=fit"
    assert policies["scaling.assemble"] == "retries=3,learn=fit,scales-with=reads"


def test_example_runs_locally():
    assert "300" in run(["pyflyte", "run", "growing.py", "overridden"], ROOT / "examples")


def test_scaling_example_returns_the_files_size(tmp_path):
    (reads := tmp_path / "reads").write_bytes(b"A" * 123457)
    command = ["pyflyte", "run", "scaling.py", "scaled", "--reads", str(reads)]
    assert run(command, ROOT / "examples").endswith("123457")

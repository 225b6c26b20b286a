package fakeadmin

import (
	"context"
	"sync"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/datacatalog"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// catalog is as much of datacatalog as a cached task needs.
type catalog struct {
	datacatalog.UnimplementedDataCatalogServer

	datasets, artifacts, tags sync.Map
}

func registerCatalog(server *grpc.Server) { datacatalog.RegisterDataCatalogServer(server, &catalog{}) }

func datasetKey(id *datacatalog.DatasetID) string { return id.GetName() + "/" + id.GetVersion() + "/" }

func (c *catalog) CreateDataset(_ context.Context,
	r *datacatalog.CreateDatasetRequest) (*datacatalog.CreateDatasetResponse, error) {
	c.datasets.Store(datasetKey(r.GetDataset().GetId()), r.GetDataset())
	return &datacatalog.CreateDatasetResponse{}, nil
}

func (c *catalog) GetDataset(_ context.Context,
	r *datacatalog.GetDatasetRequest) (*datacatalog.GetDatasetResponse, error) {
	if dataset, found := c.datasets.Load(datasetKey(r.GetDataset())); found {
		return &datacatalog.GetDatasetResponse{Dataset: dataset.(*datacatalog.Dataset)}, nil
	}
	return nil, errNotFound
}

func (c *catalog) CreateArtifact(_ context.Context,
	r *datacatalog.CreateArtifactRequest) (*datacatalog.CreateArtifactResponse, error) {
	r.Artifact.CreatedAt = timestamppb.Now()
	c.artifacts.Store(r.GetArtifact().GetId(), r.GetArtifact())
	return &datacatalog.CreateArtifactResponse{}, nil
}

func (c *catalog) AddTag(_ context.Context, r *datacatalog.AddTagRequest) (*datacatalog.AddTagResponse, error) {
	artifact, _ := c.artifacts.Load(r.GetTag().GetArtifactId())
	c.tags.Store(datasetKey(r.GetTag().GetDataset())+r.GetTag().GetName(), artifact)
	return &datacatalog.AddTagResponse{}, nil
}

func (c *catalog) GetArtifact(_ context.Context,
	r *datacatalog.GetArtifactRequest) (*datacatalog.GetArtifactResponse, error) {
	if artifact, _ := c.tags.Load(datasetKey(r.GetDataset()) + r.GetTagName()); artifact != nil {
		return &datacatalog.GetArtifactResponse{Artifact: artifact.(*datacatalog.Artifact)}, nil
	}
	return nil, errNotFound
}

# The image for the flyte-core chart. make image builds the files, and then this. Nothing is pulled and nothing runs.
ARG BASE
FROM scratch
COPY root/ /
ARG VERSION
LABEL org.opencontainers.image.title=flytepropeller-oom org.opencontainers.image.version=$VERSION
ENV PATH=/bin HOME=/tmp
USER 65534:65534
CMD ["flytepropeller"]

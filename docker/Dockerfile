# pmaxf with MPICH and PETSc. From the top of the checkout: docker build -f docker/Dockerfile -t pmaxf .
FROM mambaorg/micromamba:2 AS build
USER root
COPY . /src
RUN /src/docker/install.sh /opt/pmaxf

FROM debian:12-slim
COPY --from=build /opt/pmaxf /opt/pmaxf
COPY docker/smoke-test.sh /usr/local/bin/pmaxf-smoke-test
RUN useradd --create-home --uid 1000 pmaxf
# Apptainer mounts the user's home, whose Python packages must not shadow these.
ENV PATH=/opt/pmaxf/bin:$PATH PYTHONNOUSERSITE=1 LANG=C.UTF-8
USER pmaxf
WORKDIR /home/pmaxf
RUN pmaxf-smoke-test
CMD ["pmaxf", "--help"]

# Build from the top of the repository: docker build -f deploy/Dockerfile -t swarm .
ARG PYTHON=3.12

FROM python:${PYTHON}-slim AS build
ARG EXTRAS=postgres,files
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY swarm ./swarm
RUN python -m venv /opt/swarm \
    && /opt/swarm/bin/pip install --no-cache-dir -c requirements.lock ".[${EXTRAS}]"

FROM python:${PYTHON}-slim
# A new volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --user-group --home-dir /workspace --no-create-home swarm \
    && install -d -o swarm -g swarm -m 0700 /var/lib/swarm /workspace
COPY --from=build /opt/swarm /opt/swarm
ENV PATH=/opt/swarm/bin:$PATH \
    SWARM_HOME=/var/lib/swarm \
    SWARM_CONFIG=/etc/swarm/agents.yaml
USER 10001:10001
WORKDIR /workspace
VOLUME /var/lib/swarm
EXPOSE 8420
ENTRYPOINT ["swarm"]
CMD ["serve"]

# agentcore with every extra. Build it at the repository's root:
#
#     docker build --file deploy/Dockerfile --tag agentcore .
#
# Workflows and their tools go in /app: mount them there, or copy them in an image that starts `FROM agentcore`.

FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/agentcore && /opt/agentcore/bin/pip install --no-cache-dir --constraint constraints.txt ".[all]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/agentcore /opt/agentcore
RUN useradd --create-home --uid 10001 agentcore
ENV PATH=/opt/agentcore/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /app
ENTRYPOINT ["agentcore"]
CMD ["work", "--forever"]

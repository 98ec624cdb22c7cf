ARG PYTHON=3.15

FROM python:${PYTHON}-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY pyproject.toml setup.py MANIFEST.in README.md LICENSE ./
COPY src src
RUN python -m venv /opt/fastclick && /opt/fastclick/bin/pip install --no-cache-dir '.[web,sentry]'

FROM python:${PYTHON}-slim
RUN useradd --create-home --uid 1000 fastclick && install -d -o fastclick /logs
COPY --from=build /opt/fastclick /opt/fastclick
ENV PATH=/opt/fastclick/bin:$PATH
USER 1000
WORKDIR /logs
ENTRYPOINT ["fastclick"]
CMD ["--help"]

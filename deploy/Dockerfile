# From the top of the repository: docker build -f deploy/Dockerfile -t freshet:0.1.0 .
ARG BASE=node:20.20-bookworm-slim

FROM ${BASE} AS build
WORKDIR /build
COPY package.json package-lock.json .npmrc ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY src src
# Packing builds it, and leaves just what the npm package holds.
RUN tar -xzf "$(npm pack --silent)"
RUN npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM ${BASE}
COPY --from=build /build/node_modules /opt/freshet/node_modules
COPY --from=build /build/package /opt/freshet
# A new named volume takes its owner from this folder.
RUN ln -s /opt/freshet/dist/freshet.js /usr/local/bin/freshet && install -d -o 1000 -g 1000 /var/lib/freshet
ENV NODE_ENV=production FRESHET_LOG_FORMAT=json
# A number, since Kubernetes cannot tell from a name that the user is not root.
USER 1000:1000
WORKDIR /var/lib/freshet
ENTRYPOINT ["node", "/opt/freshet/dist/freshet.js"]
CMD ["--help"]

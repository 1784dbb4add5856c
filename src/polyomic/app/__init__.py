"""The local web app: a server that renders pages, and worker processes that do all reading and computing."""

//! Target files, node processes, links and the HTTP client.

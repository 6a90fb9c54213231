"""From sockets to a `Channel`: dialling, TLS, frames and heartbeats."""

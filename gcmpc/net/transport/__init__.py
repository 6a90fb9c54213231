"""What lies under a `Channel`: dialling, TLS, frames and heartbeats."""

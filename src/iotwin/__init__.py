"""An HPC I/O toolkit: twins of Darshan logs, workflow emulation, tracing and benchmarking."""

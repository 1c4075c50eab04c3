"""The native backend: every decision about the C kernels is made here. Importable only if the core was built."""

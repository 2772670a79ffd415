//! CUDA graphs: their nodes and edges, and how an instantiated graph runs.

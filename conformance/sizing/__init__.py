"""Sizing, judged by vLLM's own code on real models' configs. It needs no cluster, no GPU and no weights."""

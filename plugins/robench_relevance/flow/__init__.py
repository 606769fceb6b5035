"""Layer-wise relevance for any network made of robench's operators or ordinary torch layers."""

from robench_relevance.flow.propagation import INPUT, Relevance, relevance

__all__ = ["INPUT", "Relevance", "relevance"]

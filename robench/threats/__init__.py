"""Threat models, and the limits that they are made of.

Reports read threats without torch. So only `projection` and `admission` import it at the top; the
other modules use tensor methods, or import it when a tensor is computed.
"""

"""Work on PyTensor graphs: terms, expressions, lifting and the register machine."""

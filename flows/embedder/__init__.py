"""The embedder: the pretrained model that `--embed` names, which turns a text into a vector."""

"""Read a whole-model .h5 by the graph in its config, without Keras. No layer's own code is ever run."""

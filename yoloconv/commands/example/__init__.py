"""Write a small project that runs an exported model. The programs themselves are in the top-level examples/."""

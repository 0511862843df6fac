"""Turn Darknet files into verified exports."""

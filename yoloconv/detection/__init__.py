"""Find the objects in one image, in many on threads or on a cluster, and keep the results."""

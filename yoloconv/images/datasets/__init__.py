"""Read labelled images in each form that people keep them in. All the forms give a `Dataset`."""

# Model-labelled: correct the labels before you train on them.
train: images
val: images
nc: 3
names:
- cat
- dog
- Fußgänger

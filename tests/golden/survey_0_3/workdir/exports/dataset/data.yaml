train: images/train
val: images/val
names:
  0: fish
  1: cod
  2: wrasse

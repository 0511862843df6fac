// The ops that the model needs, for TFLite Micro's resolver.
#ifndef MODEL_OPS_H
#define MODEL_OPS_H

constexpr int kYoloOpCount = 1;  // @= op_count

template <typename Resolver>
bool yolo_add_ops(Resolver& resolver) {
  const int statuses[] = {resolver.AddConv2D()};  // @= ops
  for (int status : statuses) {
    if (status != 0) return false;
  }
  return true;
}

#endif

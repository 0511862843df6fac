// The bytes of model.tflite. TFLite Micro reads them in place, so they are aligned.
#include "yolo.h"

_Alignas(16) const unsigned char yolo_model[] = {0};  // @= bytes
const unsigned int yolo_model_bytes = sizeof yolo_model;

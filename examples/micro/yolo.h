// Resize an image for the model, and turn its heads into objects. Nothing is allocated.
#ifndef YOLO_H
#define YOLO_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  YOLO_WIDTH = 416,  // @= width
  YOLO_HEIGHT = 416,  // @= height
  YOLO_CHANNELS = 3,  // @= channels
  YOLO_CLASSES = 2,  // @= classes
  YOLO_HEADS = 1,  // @= heads
  // As measured on a 64-bit host, with the reference kernels.  // @ measured_arena
  // As computed from the tensors' lifetimes for the reference kernels, plus a margin of 1024.  // @ !measured_arena
  YOLO_ARENA_BYTES = 1,  // @= arena
};

typedef struct {
  float x0, y0, x1, y1;  // in the image's pixels
  float score;
  int class_id;
} YoloObject;

extern const unsigned char yolo_model[];
extern const unsigned int yolo_model_bytes;
extern const char* const yolo_names[YOLO_CLASSES];

// `image` has YOLO_CHANNELS bytes for each pixel, red first, row by row. `input` is the data of the input tensor.
void yolo_resize(const uint8_t* image, int width, int height, void* input);

// `heads` has the data of the output tensors, in their order. Returns the number of objects, which come best first.
// `objects` also holds the boxes before suppression: if there are more than `capacity`, the weakest are dropped.
int yolo_decode(const int8_t* const heads[YOLO_HEADS], int width, int height, YoloObject* objects, int capacity);

#ifdef __cplusplus
}
#endif

#endif

#include "yolo.h"

#include <math.h>

static const float kThreshold = 0.25;  // @= lowest_threshold
// @if by_class
static const float kClassThresholds[YOLO_CLASSES] = {0.25, 0.5};  // @= class_thresholds None may be below kThreshold.
// @end
static const float kIouThreshold = 0.45;
// @if distance
static const float kDistancePower = 0.6;  // @= power
// @end
const char* const yolo_names[YOLO_CLASSES] = {"cat", "dog"};  // @= names
enum {
  kMostAnchors = 1,  // @= most_anchors
};
// For each head:
static const int kGrids[YOLO_HEADS][3] = {{13, 13, 1}};  // @= grids Rows, columns and anchors.
static const float kAnchors[YOLO_HEADS][kMostAnchors][2] = {{{10, 14}}};  // @= anchors In pixels.
static const float kScalesXY[YOLO_HEADS] = {1};  // @= scales
static const float kSteps[YOLO_HEADS] = {0.1};  // @= steps A value is (integer - zero point) * step.
static const int kZeroPoints[YOLO_HEADS] = {0};  // @= zero_points

static int least(int a, int b) { return a < b ? a : b; }

// The length of one side of the image in the network's input.
static int fitted(int side, int other_side, int input_side, int other_input_side) {
  // @if stretch
  (void)side, (void)other_side, (void)other_input_side;
  return input_side;
  // @end
  // @if !stretch
  const int kept = (int)((int64_t)side * other_input_side / other_side);  // with the proportions kept
  return kept ? least(kept, input_side) : 1;  // @ letterbox
  return kept > input_side ? kept : input_side;  // @ crop
  // @end
}

// As Darknet does. Another way of resizing can move a score by more than 0.1.
void yolo_resize(const uint8_t* image, int width, int height, void* input) {
  const int across = fitted(width, height, YOLO_WIDTH, YOLO_HEIGHT), down = fitted(height, width, YOLO_HEIGHT, YOLO_WIDTH);
  const float step_x = (float)(width - 1) / (across > 1 ? across - 1 : 1);
  const float step_y = (float)(height - 1) / (down > 1 ? down - 1 : 1);
  for (int n = 0; n < YOLO_HEIGHT * YOLO_WIDTH * YOLO_CHANNELS; n++) {
    const int y = n / YOLO_CHANNELS / YOLO_WIDTH - (YOLO_HEIGHT - down) / 2;
    const int x = n / YOLO_CHANNELS % YOLO_WIDTH - (YOLO_WIDTH - across) / 2;
    float value = 127.5f;
    if (y >= 0 && x >= 0 && y < down && x < across) {
      const float at_y = y * step_y, at_x = x == across - 1 ? width - 1 : x * step_x;
      const int top = (int)at_y, left = (int)at_x;
      const float lower = y == down - 1 ? 0 : at_y - top;  // Darknet's last row has no lower term
      float columns[2];
      for (int side = 0; side < 2; side++) {
        const uint8_t* column = image + least(left + side, width - 1) * YOLO_CHANNELS + n % YOLO_CHANNELS;
        columns[side] = column[least(top, height - 1) * width * YOLO_CHANNELS] * (1 - (at_y - top)) +
                        column[least(top + 1, height - 1) * width * YOLO_CHANNELS] * lower;
      }
      value = columns[0] + (columns[1] - columns[0]) * (at_x - left);
    }
    ((int8_t*)input)[n] = (int8_t)(lrintf(value) - 128);  // @ int8
    ((uint8_t*)input)[n] = (uint8_t)lrintf(value);  // @ uint8
  }
}

static float real(int8_t stored, int head) { return (stored - kZeroPoints[head]) * kSteps[head]; }

static float squashed(int8_t stored, int head) {
  return 1 / (1 + expf(-real(stored, head)));  // @ !new_coords
  return real(stored, head);  // the model has applied the logistic  // @ new_coords
}

static float in_anchors(int8_t stored, int head) {
  return expf(real(stored, head));  // @ !new_coords
  return 4 * real(stored, head) * real(stored, head);  // @ new_coords
}

static float probability(const int8_t* classes, int class_id, int head) {
  return squashed(classes[class_id], head);  // @ !softmax
  // @if softmax
  float sum = 0;
  for (int other = 0; other < YOLO_CLASSES; other++) sum += expf((classes[other] - classes[class_id]) * kSteps[head]);
  return 1 / sum;
  // @end
}

static float overlap(const YoloObject* a, const YoloObject* b) {
  const float common = fmaxf(fminf(a->x1, b->x1) - fmaxf(a->x0, b->x0), 0) * fmaxf(fminf(a->y1, b->y1) - fmaxf(a->y0, b->y0), 0);
  float iou = common / fmaxf((a->x1 - a->x0) * (a->y1 - a->y0) + (b->x1 - b->x0) * (b->y1 - b->y0) - common, 1e-30f);
  // @if distance
  const float distance = hypotf(a->x0 + a->x1 - b->x0 - b->x1, a->y0 + a->y1 - b->y0 - b->y1) / 2;
  const float diagonal = hypotf(fmaxf(a->x1, b->x1) - fminf(a->x0, b->x0), fmaxf(a->y1, b->y1) - fminf(a->y0, b->y0));
  iou -= powf(distance / fmaxf(diagonal, 1e-30f), 2 * kDistancePower);  // as the cfg's nms_kind asks
  // @end
  return iou;
}

// Keeps the list in order of score, and returns its new length.
static int insert(YoloObject object, YoloObject* objects, int count, int capacity) {
  int place = count;
  for (; place > 0 && objects[place - 1].score < object.score; place--) {
    if (place < capacity) objects[place] = objects[place - 1];
  }
  if (place < capacity) objects[place] = object;
  return least(count + 1, capacity);
}

// Keeps the boxes that no better one of their class overlaps.
static int suppress(YoloObject* objects, int count) {
  int kept = 0;
  for (int n = 0; n < count; n++) {
    int beaten = 0;
    for (int other = 0; other < kept && !beaten; other++) {
      beaten = objects[other].class_id == objects[n].class_id && overlap(&objects[other], &objects[n]) > kIouThreshold;
    }
    if (!beaten) objects[kept++] = objects[n];
  }
  return kept;
}

static float in_pixels(float fraction, int side) { return fminf(fmaxf(fraction, 0), 1) * side; }

int yolo_decode(const int8_t* const heads[YOLO_HEADS], int width, int height, YoloObject* objects, int capacity) {
  const float across = fitted(width, height, YOLO_WIDTH, YOLO_HEIGHT), down = fitted(height, width, YOLO_HEIGHT, YOLO_WIDTH);
  int count = 0;
  for (int head = 0; head < YOLO_HEADS; head++) {
    const int rows = kGrids[head][0], columns = kGrids[head][1], slots = kGrids[head][2];
    for (int box = 0; box < rows * columns * slots; box++) {
      const int8_t* values = heads[head] + box * (5 + YOLO_CLASSES);
      const float objectness = squashed(values[4], head);
      if (objectness <= kThreshold) continue;
      const float in_cells_x = box / slots % columns + 0.5f + (squashed(values[0], head) - 0.5f) * kScalesXY[head];
      const float in_cells_y = box / slots / columns + 0.5f + (squashed(values[1], head) - 0.5f) * kScalesXY[head];
      // In fractions of the image:
      const float x = (in_cells_x / columns - 0.5f) * YOLO_WIDTH / across + 0.5f;
      const float y = (in_cells_y / rows - 0.5f) * YOLO_HEIGHT / down + 0.5f;
      const float half_x = in_anchors(values[2], head) * kAnchors[head][box % slots][0] / across / 2;
      const float half_y = in_anchors(values[3], head) * kAnchors[head][box % slots][1] / down / 2;
      for (int id = 0; id < YOLO_CLASSES; id++) {  // a box can count for several classes
        const YoloObject object = {x - half_x, y - half_y, x + half_x, y + half_y, objectness * probability(values + 5, id, head), id};
        if (object.score <= kClassThresholds[object.class_id]) continue;  // @ by_class
        if (object.score > kThreshold) count = insert(object, objects, count, capacity);
      }
    }
  }
  count = suppress(objects, count);
  for (YoloObject* box = objects; box < objects + count; box++) {
    box->x0 = in_pixels(box->x0, width), box->x1 = in_pixels(box->x1, width);
    box->y0 = in_pixels(box->y0, height), box->y1 = in_pixels(box->y1, height);
  }
  return count;
}

// Find objects in images, and print a line of JSON for each. Usage: detect IMAGE...

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <opencv2/imgcodecs.hpp>
#include <sstream>
#include <string>
#include <vector>

const std::vector<std::string> kNames = {"cat", "dog"};  // @= names
constexpr int kWidth = 416;  // @= width
constexpr int kHeight = 416;  // @= height
constexpr int kChannels = 3;  // @= channels
constexpr int kBatch = 1;  // @= batch
constexpr float kThreshold = 0.25;  // @= lowest_threshold
// @if by_class
const std::vector<float> kClassThresholds = {0.25, 0.5};  // @= class_thresholds For each class. None may be below kThreshold.
// @end
constexpr double kIouThreshold = 0.45;  // @ suppress
// @if distance
constexpr double kDistancePower = 0.6;  // @= power
// @end
const char* const kInput = "inputs";  // @= input
const std::vector<const char*> kOutputs = {"detections"};  // @= outputs
// @if raw
const std::vector<std::vector<std::vector<double>>> kAnchors = {{{10, 14}}};  // @= anchors For each head, in pixels.
const std::vector<double> kScalesXY = {1};  // @= scales
// @end

struct Object {
  double x0, y0, x1, y1;  // in fractions
  float score;
  int class_id;
};

// The size of the image in the network's input.
cv::Size fitted_size([[maybe_unused]] cv::Size image) {
  return {kWidth, kHeight};  // @ stretch
  // @if !stretch
  int width = 1LL * image.width * kHeight / image.height, height = 1LL * image.height * kWidth / image.width;
  return {std::clamp(width, 1, kWidth), std::clamp(height, 1, kHeight)};  // @ letterbox
  return {std::max(width, kWidth), std::max(height, kHeight)};  // @ crop
  // @end
}

float pixel(const cv::Mat& bgr, int y, int x, [[maybe_unused]] int channel) {
  const cv::Vec3b& own = bgr.at<cv::Vec3b>(std::min(y, bgr.rows - 1), std::min(x, bgr.cols - 1));
  return own[2 - channel];  // @ colour
  return (own[2] * 9798 + own[1] * 19235 + own[0] * 3735 + 16384) >> 15;  // @ gray
}

// As Darknet does. cv::resize samples elsewhere, which can move a score by more than 0.1.
std::vector<float> resize(const cv::Mat& bgr) {
  const cv::Size size = fitted_size(bgr.size());
  const float step_x = float(bgr.cols - 1) / std::max(size.width - 1, 1);
  const float step_y = float(bgr.rows - 1) / std::max(size.height - 1, 1);
  std::vector<float> input(kBatch * kHeight * kWidth * kChannels, 127.5f);
  for (int row = 0; row < kHeight; row++) {
    for (int column = 0; column < kWidth; column++) {
      const int y = row - (kHeight - size.height) / 2, x = column - (kWidth - size.width) / 2;
      if (y < 0 || x < 0 || y >= size.height || x >= size.width) continue;  // @ letterbox
      const float at_y = y * step_y, at_x = x == size.width - 1 ? bgr.cols - 1 : x * step_x;
      const int top = at_y, left = at_x;
      const float down = at_y - top, across = at_x - left;
      for (int channel = 0; channel < kChannels; channel++) {
        // Darknet's last row has no lower term.
        const float lower = y == size.height - 1 ? 0 : down;
        auto blended = [&](int n) { return pixel(bgr, top, n, channel) * (1 - down) + pixel(bgr, top + 1, n, channel) * lower; };
        const float value = blended(left) + (blended(left + 1) - blended(left)) * across;
        input[(row * kWidth + column) * kChannels + channel] = value;  // @ !nchw
        input[(channel * kHeight + row) * kWidth + column] = value;  // @ nchw
      }
    }
  }
  for (float& value : input) value /= 255;  // @ to_1
  return input;
}

// @if raw !new_coords
float logistic(float x) { return 1 / (1 + std::exp(-x)); }

// @end
// In fractions of the network's input.
std::vector<Object> candidates(const std::vector<Ort::Value>& outputs) {
  std::vector<Object> found;
  // @if rows
  const int classes = kNames.size();
  auto add = [&](double x, double y, double width, double height, float score, int class_id) {
    if (score > kThreshold) found.push_back({x - width / 2, y - height / 2, x + width / 2, y + height / 2, score, class_id});
  };
  // @end
  // @if raw
  for (size_t head = 0; head < outputs.size(); head++) {
    const float* map = outputs[head].GetTensorData<float>();
    const auto shape = outputs[head].GetTensorTypeAndShapeInfo().GetShape();
    int rows, columns, slots = kAnchors[head].size();
    rows = shape[1], columns = shape[2];  // @ !nchw
    rows = shape[2], columns = shape[3];  // @ nchw
    for (int box = 0; box < rows * columns * slots; box++) {
      const int cell = box / slots, slot = box % slots;
      auto value = [&](int n) {
        return map[box * (5 + classes) + n];  // @ !nchw
        return map[(slot * (5 + classes) + n) * rows * columns + cell];  // @ nchw
      };
      auto squashed = [&](int n) {
        return logistic(value(n));  // @ !new_coords
        return value(n);  // the model has applied the logistic  // @ new_coords
      };
      auto side = [&](int axis) {
        return std::exp(value(2 + axis)) * kAnchors[head][slot][axis];  // @ !new_coords
        return 4 * value(2 + axis) * value(2 + axis) * kAnchors[head][slot][axis];  // @ new_coords
      };
      if (!(squashed(4) > kThreshold)) continue;
      const double x = (cell % columns + 0.5 + (squashed(0) - 0.5) * kScalesXY[head]) / columns;
      const double y = (cell / columns + 0.5 + (squashed(1) - 0.5) * kScalesXY[head]) / rows;
      for (int id = 0; id < classes; id++) {
        float probability = 0;
        probability = squashed(5 + id);  // @ !softmax
        // @if softmax
        for (int other = 0; other < classes; other++) probability += std::exp(value(5 + other) - value(5 + id));
        probability = 1 / probability;
        // @end
        add(x, y, side(0) / kWidth, side(1) / kHeight, squashed(4) * probability, id);
      }
    }
  }
  // @end
  // @if !raw
  const float* values = outputs[0].GetTensorData<float>();
  // @if !nms
  const int count = outputs[0].GetTensorTypeAndShapeInfo().GetElementCount() / kBatch;
  // @end
  // @if boxes|yolov5|opencv
  for (const float* row = values; row < values + count; row += 5 + classes) {
    for (int id = 0; id < classes; id++) {  // a box can count for several classes
      add(row[0] / kWidth, row[1] / kHeight, row[2] / kWidth, row[3] / kHeight, row[4] * row[5 + id], id);  // @ !opencv
      add(row[0], row[1], row[2], row[3], row[5 + id], id);  // @ opencv
    }
  }
  // @end
  // @if yolov8
  for (int boxes = count / (4 + classes), box = 0; box < boxes; box++) {
    auto value = [&](int n) { return values[n * boxes + box]; };
    for (int id = 0; id < classes; id++) {
      add(value(0) / kWidth, value(1) / kHeight, value(2) / kWidth, value(3) / kHeight, value(4 + id), id);
    }
  }
  // @end
  // @if deepstream
  for (const float* row = values; row < values + count; row += 6) {
    if (row[4] > kThreshold) {
      found.push_back({row[0] / kWidth, row[1] / kHeight, row[2] / kWidth, row[3] / kHeight, row[4], int(row[5])});
    }
  }
  // @end
  // @if nms
  const float *class_ids = outputs[1].GetTensorData<float>(), *scores = outputs[2].GetTensorData<float>();
  for (int n = 0; n < *outputs[3].GetTensorData<float>(); n++) {
    const float* box = values + 4 * n;
    if (scores[n] > kThreshold) found.push_back({box[1], box[0], box[3], box[2], scores[n], int(class_ids[n])});
  }
  // @end
  // @end
  return found;
}

// @if suppress
double overlap(const Object& a, const Object& b) {
  const double common = std::max(std::min(a.x1, b.x1) - std::max(a.x0, b.x0), 0.0) *
                        std::max(std::min(a.y1, b.y1) - std::max(a.y0, b.y0), 0.0);
  double iou = common / std::max((a.x1 - a.x0) * (a.y1 - a.y0) + (b.x1 - b.x0) * (b.y1 - b.y0) - common, 1e-30);
  // @if distance
  const double distance = std::hypot(a.x0 + a.x1 - b.x0 - b.x1, a.y0 + a.y1 - b.y0 - b.y1) / 2;
  const double diagonal = std::hypot(std::max(a.x1, b.x1) - std::min(a.x0, b.x0), std::max(a.y1, b.y1) - std::min(a.y0, b.y0));
  iou -= std::pow(distance / std::max(diagonal, 1e-30), 2 * kDistancePower);  // as the cfg's nms_kind asks
  // @end
  return iou;
}

// The boxes that no better one of their class overlaps.
std::vector<Object> suppress(std::vector<Object> found) {
  std::stable_sort(found.begin(), found.end(), [](auto& a, auto& b) { return a.score > b.score; });
  std::vector<Object> kept;
  std::vector<std::vector<Object>> kept_by_class(kNames.size());
  for (const Object& box : found) {
    auto& rivals = kept_by_class[box.class_id];
    auto beats = [&](const Object& other) { return overlap(other, box) > kIouThreshold; };
    if (std::any_of(rivals.begin(), rivals.end(), beats)) continue;
    rivals.push_back(box);
    kept.push_back(box);
  }
  return kept;
}

// @end
// In fractions of the image, best first.
std::vector<Object> detect(Ort::Session& session, const cv::Mat& bgr) {
  const std::vector<float> pixels = resize(bgr);
  std::vector<int64_t> shape = {kBatch, kHeight, kWidth, kChannels};
  shape = {kBatch, kChannels, kHeight, kWidth};  // @ nchw
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value input{nullptr};
  // @if uint8
  input = Ort::Value::CreateTensor<uint8_t>(allocator, shape.data(), shape.size());
  std::transform(pixels.begin(), pixels.end(), input.GetTensorMutableData<uint8_t>(), [](float x) { return std::lrint(x); });
  // @end
  // @if !uint8
  input = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  std::copy(pixels.begin(), pixels.end(), input.GetTensorMutableData<float>());
  // @end
  auto found = candidates(session.Run(Ort::RunOptions{}, &kInput, &input, 1, kOutputs.data(), kOutputs.size()));
  // @if by_class
  auto is_weak = [](const Object& box) { return box.score <= kClassThresholds[box.class_id]; };
  found.erase(std::remove_if(found.begin(), found.end(), is_weak), found.end());
  // @end
  // @if !stretch
  const cv::Size size = fitted_size(bgr.size());
  for (Object& box : found) {
    for (double* x : {&box.x0, &box.x1}) *x = (*x - 0.5) * kWidth / size.width + 0.5;
    for (double* y : {&box.y0, &box.y1}) *y = (*y - 0.5) * kHeight / size.height + 0.5;
  }
  // @end
  found = suppress(found);  // @ suppress
  return found;
}

std::string as_json(const std::string& text) {
  std::string result = "\"";
  for (unsigned char letter : text) {
    char escaped[8];
    std::snprintf(escaped, sizeof escaped, letter < 32 || letter == '"' || letter == '\\' ? "\\u%04x" : "%c", letter);
    result += escaped;
  }
  return result + '"';
}

void print(const char* path, cv::Size size, const std::vector<Object>& objects) {
  std::printf(R"({"image": %s, "width": %d, "height": %d, "detections": [)", as_json(path).c_str(), size.width, size.height);
  auto at = [](double fraction, int side) { return std::clamp(fraction, 0.0, 1.0) * side; };
  const char* comma = "";
  for (const Object& box : objects) {
    if (kNames[box.class_id].rfind("dont_show", 0) == 0) continue;  // @ dont_show
    std::printf(R"(%s{"class_id": %d, "name": %s, "score": %.6f, "box": [%.2f, %.2f, %.2f, %.2f]})", comma, box.class_id,
                as_json(kNames[box.class_id]).c_str(), box.score, at(box.x0, size.width), at(box.y0, size.height),
                at(box.x1, size.width), at(box.y1, size.height));
    comma = ", ";
  }
  std::puts("]}");
}

// Where the program is, also if it was started through PATH or a link.
std::filesystem::path own_path([[maybe_unused]] const std::filesystem::path& name) {
#ifdef _WIN32
  return _pgmptr;
#else
  const char* listed = std::getenv("PATH");
  std::istringstream folders(listed && !name.has_parent_path() ? listed : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (std::filesystem::is_regular_file(folder / name)) return std::filesystem::canonical(folder / name);
  }
  return std::filesystem::canonical(name);
#endif
}

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("Usage: detect IMAGE...");
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  environment.DisableTelemetryEvents();
  const auto model = own_path(argv[0]).replace_filename("model.onnx");
  Ort::Session session(environment, model.c_str(), Ort::SessionOptions{});
  int status = 0;
  for (int n = 1; n < argc; n++) {
    if (const cv::Mat bgr = cv::imread(argv[n]); !bgr.empty()) {
      print(argv[n], bgr.size(), detect(session, bgr));
    } else {
      std::fprintf(stderr, "%s: cannot be read as an image\n", argv[n]);
      status = 1;
    }
  }
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}

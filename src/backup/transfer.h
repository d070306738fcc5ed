#pragma once

#include <functional>
#include <optional>

#include "backup/image.h"
#include "backup/manifest.h"

// How an image goes from the server to whoever keeps it: the pieces that an earlier backup lacks,
// and then the manifest. Each is a frame of a kind's letter, a u32 size and the bytes.
namespace freshet::backup {

using Sink = std::function<Status(std::string_view)>;

// It reads only the files that have changed since `earlier`.
Status SendImage(Image& image, const Manifest& earlier, const Sink& sink);

class Receiver {
 public:
  explicit Receiver(Sink take_piece) : take_piece_(std::move(take_piece)) {}

  // Of the stream, cut anywhere.
  Status Add(std::string_view bytes);
  Result<Manifest> Finish();

 private:
  Sink take_piece_;
  std::string held_;
  std::optional<Manifest> manifest_;
};

}  // namespace freshet::backup

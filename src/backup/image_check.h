#pragma once

#include "backup/manifest.h"
#include "backup/node_image.h"

namespace freshet::backup {

// Verifies the files of the image that the `earlier` backup does not have. If it finds damaged
// rowsets, it has the node repair those and returns the first problem, so that another image is
// taken. Any other damage is kDamaged.
Result<std::optional<std::string>> CheckImage(const Context& context, const NodeImage& image,
                                              const Manifest& earlier);

}  // namespace freshet::backup

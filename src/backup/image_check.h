#pragma once

#include "backup/image.h"
#include "backup/manifest.h"

namespace freshet::backup {

// Takes an image, and verifies the files of it that the `earlier` backup does not have. It has the
// node repair damaged rowsets, and fails with kDamaged if any damage is left.
Result<std::unique_ptr<Image>> TakeCheckedImage(Node& node, const std::string& scratch,
                                                const Manifest& earlier);

}  // namespace freshet::backup

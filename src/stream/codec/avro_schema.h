#pragma once

#include "format/avro/schema.h"

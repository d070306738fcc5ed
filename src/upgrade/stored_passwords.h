#pragma once

#include "table/local_store.h"

namespace freshet::upgrade {

// Freshet 0.1 stored logins' passwords as they were, once any had been changed at run time. This
// replaces them by verifiers, and then rewrites the meta store's files, which keep old values too.
Status HashStoredPasswords(LocalStore& store);

}  // namespace freshet::upgrade

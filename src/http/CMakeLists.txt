freshet_module(http SOURCES http.cc PUBLIC freshet_base PkgConfig::curl PRIVATE PkgConfig::arrow)

#pragma once

// Every libfuse from 3.14 on offers this version of its interface.
#define FUSE_USE_VERSION 314
#include <fuse_lowlevel.h>

/* The public interface of the edge_ht core. */
#ifndef EDGE_HT_H
#define EDGE_HT_H

#include <stddef.h>
#include <stdint.h>

#endif

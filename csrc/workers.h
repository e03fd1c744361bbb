/* Threads fed through a lock-free ring (Marron et al. 2017, section IV).
 *
 * The ring is only its sequence numbers; the owner keeps job n in its slot n % RING_SLOTS. Every
 * worker does its own part of every job, in order. Each number has one writer: the owner advances
 * the head, and each worker its own count. Whoever has nothing to do sleeps. */
#ifndef EHT_WORKERS_H
#define EHT_WORKERS_H

#include "base.h"

enum { RING_SLOTS = 4 };

typedef struct workers workers;
typedef void (*worker_task)(void *context, uint32_t slot, uint32_t worker);

/* Worker i is pinned to cores[i % n_cores], if there are any. NULL if the system refuses. */
workers *workers_start(uint32_t count, const uint16_t *cores, uint32_t n_cores, worker_task task,
                       void *context);
void workers_stop(workers *self);
/* False in a process forked since the start, which has none of the threads. */
bool workers_alive(const workers *self);
/* The slot to fill before workers_publish(). It is free while under RING_SLOTS jobs are out. */
uint32_t workers_next_slot(const workers *self);
void workers_publish(workers *self);
/* Waits until every worker has done the oldest job that is out, and returns its slot. */
uint32_t workers_collect(workers *self);

#endif

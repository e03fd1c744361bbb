#define _GNU_SOURCE
#include "workers.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

enum { STACK_BYTES = 1 << 20 };

typedef struct {
    _Alignas(64) atomic_uint done;
    sem_t wake;
    pthread_t thread;
    workers *team;
} worker;

struct workers {
    atomic_uint head;
    atomic_bool stopping;
    uint32_t tail, count, forks;
    sem_t progress;
    worker_task task;
    void *context;
    worker members[];
};

static uint32_t forks;

static void count_fork(void) { forks++; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

static void *work(void *argument) {
    worker *self = argument;
    workers *team = self->team;
    for (uint32_t done = 0; !atomic_load(&team->stopping);) {
        if (done == atomic_load(&team->head)) {
            sem_wait(&self->wake);
            continue;
        }
        team->task(team->context, done % RING_SLOTS, (uint32_t)(self - team->members));
        atomic_store(&self->done, ++done);
        sem_post(&team->progress);
    }
    return NULL;
}

static bool start_thread(worker *self, const uint16_t *core) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sem_init(&self->wake, 0, 0);
    bool started = !pthread_create(&self->thread, &attributes, work, self);
    pthread_attr_destroy(&attributes);
    if (started) pthread_setname_np(self->thread, "edge_ht-worker");
    if (started && core) {
        cpu_set_t only;
        CPU_ZERO(&only);
        CPU_SET(*core, &only);
        pthread_setaffinity_np(self->thread, sizeof only, &only);
    }
    return started;
}

workers *workers_start(uint32_t count, const uint16_t *cores, uint32_t n_cores, worker_task task,
                       void *context) {
    size_t bytes = sizeof(workers) + count * sizeof(worker);
    workers *self = aligned_alloc(_Alignof(workers), bytes);
    if (!self) return NULL;
    memset(self, 0, bytes);
    self->task = task, self->context = context, self->forks = forks;
    sem_init(&self->progress, 0, 0);
    /* Threads inherit the mask, which leaves signals to the program's own. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (uint32_t i = 0; i < count && self->count == i; i++) {
        self->members[i].team = self;
        self->count += start_thread(&self->members[i], n_cores ? &cores[i % n_cores] : NULL);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (self->count == count) return self;
    workers_stop(self);
    return NULL;
}

bool workers_alive(const workers *self) { return self && self->forks == forks; }

static void wake_all(workers *self) {
    for (uint32_t i = 0; i < self->count; i++) sem_post(&self->members[i].wake);
}

void workers_stop(workers *self) {
    if (workers_alive(self)) {
        atomic_store(&self->stopping, true);
        wake_all(self);
        for (uint32_t i = 0; i < self->count; i++) pthread_join(self->members[i].thread, NULL);
    }
    free(self);
}

uint32_t workers_next_slot(const workers *self) { return atomic_load(&self->head) % RING_SLOTS; }

void workers_publish(workers *self) {
    atomic_fetch_add(&self->head, 1);
    wake_all(self);
}

uint32_t workers_collect(workers *self) {
    for (uint32_t i = 0; i < self->count; i++)
        while (atomic_load(&self->members[i].done) == self->tail) sem_wait(&self->progress);
    return self->tail++ % RING_SLOTS;
}

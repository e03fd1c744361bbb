#include "tree.h"

#include "prune.h"

uint64_t tree_least_bytes(void) {
    return heap_charge(sizeof(line)) + heap_charge(sizeof(leaf_slot));
}

static bool resize(tree *self, uint32_t n_lines, uint32_t n_leaves) {
    heap *memory = &self->memory;
    self->lines = heap_resize(memory, self->lines, with_room(n_lines) * sizeof(line));
    self->leaves = heap_resize(memory, self->leaves, with_room(n_leaves) * sizeof(leaf_slot));
    return !memory->failed;
}

static uint32_t add_line(tree *self) {
    line *added = &self->lines[self->n_lines];
    *added = (line){0};
    for (int i = 0; i < 7; i++) {
        added->thresholds[i] = INFINITY;
        added->features[i] = FIRST_NUMBER;
    }
    return self->n_lines++;
}

static uint16_t *exit_below(const tree *self, uint32_t line_index, uint32_t place) {
    while (place < LINE_EXITS) place *= 2;
    return &self->lines[line_index].exits[place - LINE_EXITS];
}

typedef struct {
    uint16_t line, place;
} spot;

static void hang_leaf(tree *self, spot at, uint32_t index, leaf *hung) {
    self->leaves[index].leaf = hung;
    hung->line = at.line;
    hung->place = at.place;
    *exit_below(self, at.line, at.place) = (uint16_t)(LEAF_EXIT | index);
}

/* Returns the spot of the test's left child; the right one is the next place. */
static spot hang_test(tree *self, spot at, const test *question) {
    if (at.place >= LINE_EXITS) {
        uint16_t added = (uint16_t)add_line(self);
        *exit_below(self, at.line, at.place) = added;
        at = (spot){added, 1};
    }
    line *home = &self->lines[at.line];
    bool nominal = question->feature < FIRST_NUMBER;
    home->thresholds[at.place - 1] = question->threshold;
    home->features[at.place - 1] = question->feature;
    home->used |= 1 << at.place;
    home->nominal |= nominal << at.place;
    home->missing_right |= question->missing_right << at.place;
    self->tests_nominals |= nominal;
    return (spot){at.line, 2 * at.place};
}

static void *scratch(tree *self, size_t bytes) {
    void *block = malloc(bytes + 1);
    self->memory.failed |= !block;
    return block;
}

leaf *tree_new_leaf(tree *self, const leaf *parent, const test *question, uint32_t n_classes) {
    const tree_rules *rules = self->rules;
    const schema *known = &rules->encoder->schema;
    uint16_t *picked = NULL;
    uint32_t n_picked = 0;
    if (rules->pick_features) {
        picked = scratch(self, (known->n_numbers + known->n_nominals) * sizeof *picked);
        if (!picked) return NULL;
        n_picked = rules->pick_features(self, parent, question, picked);
    }
    shape form = shape_of(known, picked, n_picked);
    leaf *made = leaf_new(&self->memory, rules->predictor, &form, picked, n_classes);
    free(picked);
    if (!made) return NULL;
    made->until_attempt = rules->config->grace_period;
    made->born = made->attempted = self->weight;
    return made;
}

void tree_plant(tree *self) {
    listed_node root = {.leaf = tree_new_leaf(self, NULL, NULL, 0)};
    if (root.leaf) tree_build(self, &root, 1);
}

void tree_clear(tree *self) {
    for (uint32_t i = 0; i < self->n_leaves; i++) heap_release(&self->memory, self->leaves[i].leaf);
    self->n_lines = self->n_leaves = 0;
    self->weight = 0;
    resize(self, 0, 0);
}

void tree_split(tree *self, uint32_t index, const test *question, leaf *left, leaf *right) {
    spot at = {self->leaves[index].leaf->line, self->leaves[index].leaf->place};
    if (!resize(self, self->n_lines + (at.place >= LINE_EXITS), self->n_leaves + 1)) {
        self->leaves[index].leaf = left;
        heap_release(&self->memory, right);
        return;
    }
    at = hang_test(self, at, question);
    hang_leaf(self, at, index, left);
    hang_leaf(self, (spot){at.line, at.place + 1}, self->n_leaves++, right);
}

listed_node *tree_list(tree *self) {
    uint32_t count = tree_count_nodes(self), depth = 0;
    listed_node *nodes = scratch(self, count * sizeof *nodes + self->n_leaves * sizeof(spot));
    if (!nodes) return NULL;
    spot *pending = (spot *)(nodes + count), at = {0, 1};
    for (uint32_t i = 0; i < count; i++) {
        if (at.place >= LINE_EXITS && *exit_below(self, at.line, at.place) < LEAF_EXIT)
            at = (spot){*exit_below(self, at.line, at.place), 1};
        const line *home = &self->lines[at.line];
        if (home->used >> at.place & 1) {
            test question = {home->thresholds[at.place - 1], home->features[at.place - 1],
                             home->missing_right >> at.place & 1};
            nodes[i] = (listed_node){.test = question};
            at.place *= 2;
            pending[depth++] = (spot){at.line, at.place + 1};
        } else {
            uint32_t index = *exit_below(self, at.line, at.place) - LEAF_EXIT;
            nodes[i] = (listed_node){.leaf = self->leaves[index].leaf};
            if (depth) at = pending[--depth];
        }
    }
    return nodes;
}

void tree_build(tree *self, const listed_node *nodes, uint32_t count) {
    uint32_t n_leaves = (count + 1) / 2, depth = 0;
    spot *pending = scratch(self, n_leaves * sizeof(spot)), at = {0, 1};
    self->n_lines = self->n_leaves = 0;
    self->tests_nominals = false;
    if (resize(self, n_leaves, n_leaves)) add_line(self);
    for (uint32_t i = 0; i < count; i++) {
        if (self->memory.failed) {
            heap_release(&self->memory, nodes[i].leaf);
        } else if (nodes[i].leaf) {
            hang_leaf(self, at, self->n_leaves++, nodes[i].leaf);
            if (depth) at = pending[--depth];
        } else {
            at = hang_test(self, at, &nodes[i].test);
            pending[depth++] = (spot){at.line, at.place + 1};
        }
    }
    free(pending);
    resize(self, self->n_lines, self->n_leaves);
}

class_entry *tree_add_class(tree *self, uint32_t index, uint32_t label) {
    leaf *grown = self->leaves[index].leaf;
    uint64_t bytes = leaf_bytes(self->rules->predictor, &grown->shape, grown->n_classes + 1u);
    self->leaves[index].leaf = grown = heap_resize(&self->memory, grown, bytes);
    return self->memory.failed ? NULL : leaf_entry_for(grown, label);
}

static leaf *reshaped(tree *self, leaf *old, bool pick_again) {
    const predictor *kind = self->rules->predictor;
    shape form = shape_of(&self->rules->encoder->schema, leaf_picked(old), old->shape.n_picked);
    if (!pick_again && form.gaussian == old->shape.gaussian && form.groups == old->shape.groups &&
        form.category_groups == old->shape.category_groups &&
        form.n_nominals == old->shape.n_nominals) {
        old->shape = form;
        return old;
    }
    leaf *made = pick_again
                     ? tree_new_leaf(self, NULL, NULL, old->n_classes)
                     : leaf_new(&self->memory, kind, &form, leaf_picked(old), old->n_classes);
    if (!made) return old;
    leaf_take_over(made, old);
    if (kind->bequeath) kind->bequeath(made, old, NULL, NULL, false);
    leaf_refresh(made, kind);
    heap_release(&self->memory, old);
    return made;
}

void tree_pick_again(tree *self, uint32_t index) {
    leaf *old = self->leaves[index].leaf;
    spot at = {old->line, old->place};
    hang_leaf(self, at, index, reshaped(self, old, true));
}

void tree_reshape(tree *self, const schema *old) {
    if (!self->n_leaves) return;
    const schema *known = &self->rules->encoder->schema;
    shape before = shape_of(old, NULL, 0), after = shape_of(known, NULL, 0);
    double growth = (double)leaf_bytes(self->rules->predictor, &after, 2) /
                    leaf_bytes(self->rules->predictor, &before, 2);
    /* A new subset costs a leaf its statistics, so a trickle of features must add up first. */
    uint32_t had = old->n_numbers + old->n_nominals, has = known->n_numbers + known->n_nominals;
    bool pick_again = self->rules->pick_features && has > had;
    bool many_new = with_room(has) > with_room(had);
    /* Pruning first keeps the larger leaves from passing the budget even for a moment. */
    prune_to(self, (uint64_t)(self->max_bytes / growth));
    listed_node *nodes = tree_list(self);
    if (!nodes) return;
    for (uint32_t i = 0; i < tree_count_nodes(self); i++)
        if (nodes[i].leaf)
            nodes[i].leaf = reshaped(self, nodes[i].leaf,
                                     pick_again && (many_new || !nodes[i].leaf->shape.n_picked));
    tree_build(self, nodes, tree_count_nodes(self));
    free(nodes);
    prune_to(self, self->max_bytes);
}

void tree_rescale(tree *self, const rescaling *changes, uint32_t count) {
    for (line *home = self->lines; self->n_lines && home < self->lines + self->n_lines; home++)
        for (uint32_t i = 0; i < 7; i++)
            for (uint32_t j = 0; j < count && isfinite(home->thresholds[i]); j++)
                if (home->features[i] == FIRST_NUMBER + changes[j].lane)
                    home->thresholds[i] = rescaled(&changes[j], home->thresholds[i]);
    for (uint32_t i = 0; i < self->n_leaves; i++) {
        bool changed = false;
        for (uint32_t j = 0; j < count; j++)
            changed |= leaf_rescale(self->leaves[i].leaf, &changes[j]);
        if (changed) leaf_refresh(self->leaves[i].leaf, self->rules->predictor);
    }
}

static void archive_test(test *question, const schema *known, archive *file) {
    archive_u16(file, &question->feature, FIRST_NUMBER + known->n_numbers - 1);
    archive_floats(file, &question->threshold, 1, -2 * FAR, INFINITY);
    archive_bool(file, &question->missing_right);
    if (question->feature < FIRST_NUMBER)
        archive_require(file, question->feature + known->n_nominals >= FIRST_NUMBER &&
                                  question->threshold >= 0 &&
                                  question->threshold < known->n_categories);
}

void tree_archive(tree *self, archive *file) {
    const schema *known = &self->rules->encoder->schema;
    uint32_t count = tree_count_nodes(self), open = 1, done = 0;
    if (file->loading) tree_clear(self);
    archive_section(file, "TREE");
    archive_doubles(file, &self->weight, 1, 0, MOST_WEIGHT);
    archive_u64(file, &self->random);
    archive_u32(file, &count, 2 * MAX_LEAVES - 1);
    if (!count) return;
    listed_node *nodes = file->loading ? scratch(self, count * sizeof *nodes) : tree_list(self);
    if (!nodes) return;
    for (; done < count && archive_require(file, open && !self->memory.failed); done++) {
        listed_node *node = &nodes[done];
        if (file->loading) *node = (listed_node){0};
        bool is_leaf = node->leaf;
        archive_bool(file, &is_leaf);
        open = is_leaf ? open - 1 : open + 1;
        if (!is_leaf) {
            archive_test(&node->test, known, file);
            continue;
        }
        node->leaf = leaf_archive(node->leaf, &self->memory, self->rules->predictor, known, file);
        archive_require(file, node->leaf && self->memory.held <= self->max_bytes &&
                                  (self->rules->pick_features || !node->leaf->shape.n_picked));
    }
    if (file->loading && archive_require(file, !open))
        tree_build(self, nodes, count);
    else if (file->loading)
        while (done) heap_release(&self->memory, nodes[--done].leaf);
    free(nodes);
}

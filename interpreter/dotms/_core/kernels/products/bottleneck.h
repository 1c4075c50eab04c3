// Expand, filter and project, a band of rows at a time. The wide tensors in between never leave the cache:
// expanded rows go round a ring in scratch, and the filtered band is projected at once.
#pragma once

#include "depthwise.h"
#include "gemm.h"

static void expand_rows(const Bottleneck *s, i64 image, Range rows, char *ring, char *scratch) {
  const Gemm *g = &s->expand;
  const i64 height = s->filter.vertical.size, width = s->filter.horizontal.size;
  const i64 row_bytes = width * g->columns * (s->filter.is_int8 ? 1 : 4);
  for (i64 row = rows.begin, count; row < rows.end; row += count) {
    count = lesser(rows.end - row, s->ring_rows - row % s->ring_rows);
    const Range pixels = {(image * height + row) * width, (image * height + row + count) * width};
    gemm_block(g, g->x, g->weights, &g->epilogue, pixels, (Range){0, g->columns},
               ring + row % s->ring_rows * row_bytes, NULL, scratch);
  }
}

static void project_band(const Gemm *g, const char *band, Range pixels, i64 item, char *scratch) {
  const i64 offset = pixels.begin * g->y_stride;
  Gemm local = *g;
  local.x = band, local.x_bytes = (pixels.end - pixels.begin) * g->x_stride * item;
  gemm_block(&local, band, g->weights, &g->epilogue, (Range){0, pixels.end - pixels.begin}, (Range){0, g->columns},
             g->y + offset * item, g->epilogue.residual ? g->epilogue.residual + offset : NULL, scratch);
}

static void bottleneck(const Bottleneck *s, Task task) {
  const Depthwise *d = &s->filter;
  const Axis *v = &d->vertical, *h = &d->horizontal;
  const i64 item = d->is_int8 ? 1 : 4, pitch = d->channels * item;
  const i64 pieces = divide_up(v->output, d->task_rows), image = task.index / pieces;
  const Range rows = piece(task.index % pieces, d->task_rows, v->output);
  char *ring = task.scratch + s->ring_offset, *band = task.scratch + s->band_offset;
  const char *source = s->expand.weights ? ring : d->x + image * v->size * h->size * pitch;
  i64 expanded = 0;
  for (i64 row = rows.begin; row < rows.end; row += s->band_rows) {
    const Range outputs = {row, lesser(row + s->band_rows, rows.end)};
    const Range pixels = {(image * v->output + row) * h->output, (image * v->output + outputs.end) * h->output};
    if (s->expand.weights) {
      const i64 needed = lesser(v->size, window_start(v, outputs.end - 1) + (v->kernel - 1) * v->dilation + 1);
      expand_rows(s, image, (Range){greater(expanded, window_start(v, row)), needed}, ring, task.scratch);
      expanded = greater(expanded, needed);
    }
    filter_rows(d, source, s->ring_rows, outputs, s->project.weights ? band : d->y + pixels.begin * pitch,
                task.scratch);
    if (s->project.weights) project_band(&s->project, band, pixels, item, task.scratch);
  }
}

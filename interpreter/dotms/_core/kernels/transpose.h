// Transposition of 32-bit words, four by four.
#pragma once

#include "basics.h"

// y[c][r] = x[r][c].
OUT_OF_LINE void transpose_words(const word *x, i64 x_stride, word *y, i64 y_stride, i64 rows, i64 columns) {
  i64 c = 0;
  for (; c + 4 <= columns; c += 4) {
    i64 r = 0;
    for (; r + 4 <= rows; r += 4) {
      quad in[4];
      UNROLLED for (int i = 0; i < 4; i++) memcpy(&in[i], x + (r + i) * x_stride + c, sizeof(quad));
      quad low[2] = {MIX(in[0], in[1], 0, 4, 1, 5), MIX(in[2], in[3], 0, 4, 1, 5)};
      quad high[2] = {MIX(in[0], in[1], 2, 6, 3, 7), MIX(in[2], in[3], 2, 6, 3, 7)};
      quad out[4] = {MIX(low[0], low[1], 0, 1, 4, 5), MIX(low[0], low[1], 2, 3, 6, 7),
                     MIX(high[0], high[1], 0, 1, 4, 5), MIX(high[0], high[1], 2, 3, 6, 7)};
      UNROLLED for (int i = 0; i < 4; i++) memcpy(y + (c + i) * y_stride + r, &out[i], sizeof(quad));
    }
    for (; r < rows; r++) {
      UNROLLED for (int i = 0; i < 4; i++) memcpy(y + (c + i) * y_stride + r, x + r * x_stride + c + i, sizeof(word));
    }
  }
  for (; c < columns; c++) {
    for (i64 r = 0; r < rows; r++) memcpy(y + c * y_stride + r, x + r * x_stride + c, sizeof(word));
  }
}

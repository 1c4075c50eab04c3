// A tensor list inside a native loop: a header, the slots, and a byte for each that says whether it is set.
#pragma once
#include "basics.h"

typedef struct {
  i64 has_room;  // Whether the length is still below `roomy_length`. The loop leaves before a trip once it is not.
  i64 length, roomy_length, capacity;
  i64 unused[4];
  char slots[];
} List;

// Writing to the index after the last appends. Slots that are not set hold zeros.
static void list_slot(const ListSlot *s, Task task) {
  List *list = (List *)s->list;
  const i64 index = *s->index;
  if (index < 0 || index >= lesser(list->length + s->writes, list->capacity)) return (void)(*task.fault = true);
  char *slot = list->slots + index * s->item_bytes;
  if (!s->writes) return (void)memcpy(s->item, slot, s->item_bytes);
  memcpy(slot, s->item, s->item_bytes);
  list->slots[list->capacity * s->item_bytes + index] = true;
  list->length = greater(list->length, index + 1), list->has_room = list->length < list->roomy_length;
}

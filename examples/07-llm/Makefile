TARGETS ?= cpu,sm_90a

llm: llm.o model.o
llm.o: model.h

CFLAGS ?= -O2 -Wall
TRITONCFLAGS += --target $(TARGETS)
LDLIBS += -ljansson
include $(shell pkg-config --variable=makefile tritonc)

clean:
	rm -f llm *.o model.h *.d

# Rules for make. Include this file after your first target:
#
#     main: main.o add.o
#     main.o: add.h
#     TRITONCFLAGS = --target cpu
#     include $(shell pkg-config --variable=makefile tritonc)

TRITONC ?= $(shell pkg-config --variable=tritonc tritonc)
CPPFLAGS += $(shell pkg-config --cflags tritonc)
LDLIBS += $(shell pkg-config --libs tritonc)

# One run writes both files, and a list of the modules that the kernel imports. A manifest comes first, as it may
# list a .tri of its own name.
%.o %.h: %.kernels
	$(TRITONC) $< $(TRITONCFLAGS) -o $*.o -o $*.h -MF $*.tri.d

%.o %.h: %.tri
	$(TRITONC) $< $(TRITONCFLAGS) -o $*.o -o $*.h -MF $*.tri.d

%.ptx: %.tri
	$(TRITONC) $< $(TRITONCFLAGS) -o $@ -MF $*.ptx.tri.d

-include $(shell find . -name '*.tri.d')

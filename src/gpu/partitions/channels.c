/* Makes channels, and the operations that use them. */
#include "gpu/layout/buffer.h"
#include "gpu/partitions/plan.h"

#include <stddef.h>

enum { SCALAR_STAGES = 2 };

Channel *channel_new(Specialisation *spec, Role writer, Role reader, int stages)
{
    Channel *channel = NEW(&spec->context->arena, Channel);
    *channel = (Channel){.stages = stages, .writer = writer, .reader = reader};
    VEC_PUSH(&spec->context->arena, &spec->channels, channel);
    return channel;
}

const Buffer *channel_add_buffer(Context *context, Channel *channel, const Buffer *like)
{
    Buffer *buffer = arena_copy(&context->arena, like, sizeof *like);
    buffer->stages = channel->stages;
    buffer->channel = channel;
    VEC_PUSH(&context->arena, &channel->buffers, buffer);
    return buffer;
}

const Channel *channel_of_scalars(Specialisation *spec, Role writer, Role reader, const Type *type)
{
    Channel *channel = channel_new(spec, writer, reader, SCALAR_STAGES);
    if (type)
        channel_add_buffer(spec->context, channel, buffer_new(spec->context, type, 0, 0, 1));
    return channel;
}

Value *channel_take(Builder *b, Opcode code, const Channel *channel)
{
    return build_value(b, code, (Attributes){.channel = channel}, type_scalar(b->context, SCALAR_I32), 0,
                       NULL);
}

void channel_commit(Builder *b, const Channel *channel, Value *stage)
{
    build_op(b, OP_CHANNEL_COMMIT, (Attributes){.channel = channel}, 2, (Value *[]){stage, build_i32(b, 0)},
             0, NULL);
}

void channel_send(Builder *b, const Channel *channel, Value *value)
{
    Value *stage = channel_take(b, OP_CHANNEL_ACQUIRE, channel);
    if (value)
        build_op(b, OP_BUFFER_WRITE, (Attributes){.buffer = channel->buffers.items[0]}, 2,
                 (Value *[]){stage, value}, 0, NULL);
    channel_commit(b, channel, stage);
}

void channel_release(Builder *b, const Channel *channel, Value *stage)
{
    build_op(b, OP_CHANNEL_RELEASE, (Attributes){.channel = channel}, 2,
             (Value *[]){stage, build_bool(b, true)}, 0, NULL);
}

Value *channel_receive(Builder *b, const Channel *channel)
{
    Value *stage = channel_take(b, OP_CHANNEL_WAIT, channel), *value = NULL;
    const Buffer *buffer = channel->buffers.count ? channel->buffers.items[0] : NULL;
    if (buffer)
        value = build_value(b, OP_BUFFER_READ, (Attributes){.buffer = buffer}, buffer->type, 1, &stage);
    channel_release(b, channel, stage);
    return value;
}

#include "core/toolchain/context_pool.hpp"

#include <unistd.h>

#include <utility>

namespace lamina::core {

ContextPool::ContextPool(Artifact artifact, const Registry& registry, int threads)
    : model_(std::make_shared<Model>(std::move(artifact), registry)),
      threads_(threads),
      process_(::getpid()) {}

ContextPool::~ContextPool() { forget_contexts_of_parent(); }

// Their threads do not exist after a fork, so running or destroying one would wait for ever.
void ContextPool::forget_contexts_of_parent() {
  const pid_t current = ::getpid();
  if (std::exchange(process_, current) == current) return;
  for (std::unique_ptr<Context>& context : idle_) static_cast<void>(context.release());
  idle_.clear();
}

ContextPool::Lease ContextPool::take() {
  {
    const std::lock_guard lock(mutex_);
    forget_contexts_of_parent();
    if (!idle_.empty()) {
      Lease lease(idle_.back().release(), {this});
      idle_.pop_back();
      return lease;
    }
  }
  return {new Context(model_, threads_), {this}};
}

void ContextPool::GiveBack::operator()(Context* context) const {
  const std::lock_guard lock(pool->mutex_);
  pool->idle_.emplace_back(context);
}

}  // namespace lamina::core

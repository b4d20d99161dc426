#include "runtime/text/jinja/evaluator.hpp"

#include <algorithm>
#include <deque>

#include "runtime/text/jinja/library.hpp"
#include "runtime/text/jinja/operators.hpp"
#include "runtime/text/jinja/printing.hpp"

namespace baton::jinja {
namespace {

using Kind = Node::Kind;
using ScopePtr = std::shared_ptr<Scope>;

enum class Flow { onward, stop_loop, next_item };

ScopePtr inside(const ScopePtr& parent) {
  spend(sizeof(Scope));
  return std::make_shared<Scope>(Scope{parent});
}

class Evaluator {
 public:
  explicit Evaluator(int& line) : line_(line) {}

  Text capture(const Node& body, const ScopePtr& scope) {
    Text out;
    run(body, scope, out);
    return out;
  }

 private:
  Descent enter(const Node& node) {
    line_ = node.line;
    spend(step_work);
    return {depth_, max_recursion};
  }

  Flow run(const Node& node, const ScopePtr& scope, Text& out) {
    const Descent descent = enter(node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::output:
        print(value_of(parts[0], scope), out);
        break;
      case Kind::branches:
        for (std::size_t i = 0; i < parts.size(); i += 2) {
          if (value_of(parts[i], scope).truthy()) return run(parts[i + 1], scope, out);
        }
        break;
      case Kind::loop:
        return run_loop(node, scope, out);
      case Kind::assignment:
        assign(parts[0], value_of(parts[1], scope), scope);
        break;
      case Kind::macro:
        scope->set(node.name, Function{.name = node.name, .macro = &node, .closure = scope});
        break;
      case Kind::stop_loop:
        return Flow::stop_loop;
      case Kind::next_item:
        return Flow::next_item;
      default:
        for (const Node& statement : parts) {
          if (const Flow flow = run(statement, scope, out); flow != Flow::onward) return flow;
        }
    }
    return Flow::onward;
  }

  Flow run_loop(const Node& node, const ScopePtr& scope, Text& out) {
    const auto scope_with = [&](const Value& item) {
      ScopePtr inner = inside(scope);
      assign(node.children[0], item, inner);
      return inner;
    };
    Value list = value_of(node.children[1], scope).iterated();
    const Node& condition = node.children[2];
    if (!condition.value.truthy()) {
      Items kept;
      for (const Value& item : list.items()) {
        if (value_of(condition, scope_with(item)).truthy()) kept.push_back(item);
      }
      list = Value::list(std::move(kept));
    }
    for (std::size_t i = 0; i < list.length(); ++i) {
      const ScopePtr inner = scope_with(list.items()[i]);
      inner->set("loop", Loop{list, i});
      if (run(node.children[3], inner, out) == Flow::stop_loop) break;
    }
    return list.truthy() ? Flow::onward : run(node.children[4], inside(scope), out);
  }

  void assign(const Node& target, const Value& value, const ScopePtr& scope) {
    if (target.kind == Kind::variable) return scope->set(target.name, value);
    if (target.kind == Kind::attribute) {
      const Value object = value_of(target.children[0], scope);
      if (!object.is<Namespace>()) object.refuse("a namespace");
      return object.get_if<Namespace>()->attributes->set(target.name, value);
    }
    if (target.kind != Kind::tuple) throw InputError("only names can be assigned to");
    const Value list = value.iterated();
    if (list.length() != target.children.size()) {
      throw InputError("expected {} values, not {}", target.children.size(), list.length());
    }
    for (std::size_t i = 0; i < list.length(); ++i)
      assign(target.children[i], list.items()[i], scope);
  }

  Value value_of(const Node& node, const ScopePtr& scope) {
    const Descent descent = enter(node);
    const auto part = [&](std::size_t i) { return value_of(node.children[i], scope); };
    switch (node.kind) {
      case Kind::literal:
        return node.value;
      case Kind::variable:
        return look_up(node.name, *scope);
      case Kind::attribute:
        return attribute_of(part(0), node.name);
      case Kind::negation:
        return !part(0).truthy();
      case Kind::both:
      case Kind::either: {
        const Value left = part(0);
        return left.truthy() == (node.kind == Kind::both) ? part(1) : left;
      }
      case Kind::comparison:
        return holds(node, scope);
      case Kind::choice:
        return part(part(0).truthy() ? 1 : 2);
      case Kind::capture:
        return capture(node.children[0], inside(scope));
      default:
        return combine(node, values_of(node, scope));
    }
  }

  static Value look_up(std::string_view name, const Scope& scope) {
    if (const Value* found = scope.find(name)) return *found;
    if (name == "namespace" || find_global(name) != nullptr) return Function{name};
    return Value::undefined(name);
  }

  bool holds(const Node& chain, const ScopePtr& scope) {
    Value left = value_of(chain.children[0], scope);
    for (const Node& link : std::span(chain.children).subspan(1)) {
      Value right = value_of(link.children[0], scope);
      if (!compare(link.name, left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments values_of(const Node& node, const ScopePtr& scope) {
    Arguments values;
    values.positional.reserve(node.children.size());
    for (const Node& child : node.children) {
      if (child.kind == Kind::keyword) {
        values.named.emplace_back(child.name, value_of(child.children[0], scope));
      } else {
        values.positional.push_back(value_of(child, scope));
      }
    }
    return values;
  }

  // For the kinds that evaluate all of their children first.
  Value combine(const Node& node, Arguments values) {
    line_ = node.line;
    Items& parts = values.positional;
    switch (node.kind) {
      case Kind::list:
      case Kind::tuple:
        return Value::list(std::move(parts), node.kind == Kind::tuple);
      case Kind::dict: {
        Entries entries;
        for (std::size_t i = 0; i < parts.size(); i += 2)
          set_entry(entries, parts[i], parts[i + 1]);
        return Value::dict(std::move(entries));
      }
      case Kind::item:
        return item_of(parts[0], parts[1]);
      case Kind::slice:
        return slice_of(parts[0], parts[1], parts[2], parts[3]);
      case Kind::binary:
        return calculate(node.name, parts[0], parts[1]);
      default:
        break;
    }
    const Value subject = std::move(parts[0]);
    parts.erase(parts.begin());
    if (node.kind == Kind::filter) return apply_filter(node.name, subject, values);
    if (node.kind == Kind::test) return apply_test(node.name, subject, values);
    return call(subject, values);
  }

  Value call(const Value& callee, const Arguments& arguments) {
    const auto* function = callee.get_if<Function>();
    if (function == nullptr) callee.refuse("a function");
    if (function->macro != nullptr) return call_macro(*function, arguments);
    if (!function->self.is<None>()) return call_method(function->self, function->name, arguments);
    if (const Builtin* global = find_global(function->name)) return global->call({}, arguments);
    return make_namespace(arguments);
  }

  Value call_macro(const Function& function, const Arguments& arguments) {
    const ScopePtr closure = function.closure.lock();
    if (!closure) throw InputError("the macro '{}' is called outside its scope", function.name);
    const std::vector<Node>& parts = function.macro->children;
    const ScopePtr scope = inside(closure);
    std::size_t used = 0;
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
      spend(arguments.named.size());
      const Value* given = arguments.find(i, parts[i].name);
      used += given != nullptr ? 1 : 0;
      scope->set(parts[i].name, given != nullptr ? *given : value_of(parts[i].children[0], scope));
    }
    if (used != arguments.positional.size() + arguments.named.size()) {
      throw InputError("the macro '{}' does not take these arguments", function.name);
    }
    return capture(parts.back(), scope);
  }

  Value make_namespace(const Arguments& arguments) {
    Scope& attributes = namespaces_.emplace_back();
    attributes.memory.grow(sizeof(Scope));
    for (const Value& initial : arguments.positional) {
      name_owners_.push_back(initial);
      for (const auto& [key, value] : initial.entries()) attributes.set(key.text().view(), value);
    }
    for (const auto& [name, value] : arguments.named) attributes.set(name, value);
    return Namespace{&attributes};
  }

  int& line_;
  int depth_ = 0;
  std::deque<Scope> namespaces_;
  Items name_owners_;  // dicts whose keys name the attributes of namespaces
};

}  // namespace

Text evaluate(const Node& body, Scope variables, int& line) {
  return Evaluator(line).capture(body, std::make_shared<Scope>(std::move(variables)));
}

}  // namespace baton::jinja

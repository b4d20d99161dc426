#include "planner/plan_page.hpp"

namespace baton {

// Colour says where bytes are, and red marks the bottleneck. Labels give way where a bar is narrow.
std::string_view plan_style() {
  return R"css(
:root { color-scheme: light dark; --page: #fbfbf9; --ink: #1c2127; --soft: #5f6873; --line: #e1e3e4;
  --gpu: #1f9d7a; --gpu2: #6cc9a8; --ram: #4a7fd6; --disk: #e39a2d; --work: #66717f;
  --hop: #b48ee0; --hot: #cf4a43; --on-bar: #fff }
@media (prefers-color-scheme: dark) {
  :root { --page: #15181c; --ink: #e6e9ec; --soft: #9aa4af; --line: #2d333a; --gpu: #2fae89;
    --gpu2: #83d8b9; --ram: #6296ea; --disk: #e8a845; --work: #8b97a6; --hot: #ee7169;
    --on-bar: #15181c } }
* { box-sizing: border-box }
body { margin: 0 auto; padding: 28px clamp(14px, 4vw, 32px) 40px; max-width: 1120px;
  background: var(--page); color: var(--ink); font: 14px/1.45 system-ui, sans-serif;
  font-variant-numeric: tabular-nums; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 24px }
h2 { margin: 30px 0 10px; font-size: 15px }
p { margin: 4px 0 }
small, .soft, dt { color: var(--soft) }
small { font-size: 12px }
dl { margin: 0 }
dd { margin: 0 }
.findings { display: grid; grid-template-columns: repeat(auto-fit, minmax(230px, 1fr));
  gap: 10px; margin-top: 18px }
.findings div { padding: 10px 14px; border: 1px solid var(--line); border-radius: 8px }
.findings b { display: block; font-size: 20px; line-height: 1.3 }
.gpu { background: var(--gpu) } .gpu2 { background: var(--gpu2) } .ram { background: var(--ram) }
.disk { background: var(--disk) } .work { background: var(--work) } .hop { background: var(--hop) }
.hot { background: var(--hot) }
.gpus { background: linear-gradient(90deg, var(--gpu) 50%, var(--gpu2) 0) }
.key { display: flex; flex-wrap: wrap; gap: 2px 16px; margin-top: 8px; font-size: 12px;
  color: var(--soft) }
.key i { display: inline-block; width: 10px; height: 10px; margin-right: 5px; border-radius: 2px }
.strip { display: flex; gap: min(6px, .5vw); font-size: 12px; white-space: nowrap }
.strip > div { min-width: 0; container-type: inline-size }
.strip p { height: 18px; margin: 2px 0; overflow: hidden; text-overflow: ellipsis }
.lane { display: flex; height: 22px; margin-bottom: 2px; border-radius: 3px; overflow: hidden }
.lane.experts { height: 38px }
.lane i { flex: 1 }
@media (min-width: 700px) { .lane i + i { box-shadow: inset 1px 0 var(--page) } }
.path { display: flex; height: 30px; border-radius: 4px; overflow: hidden; font-size: 12px;
  line-height: 30px; text-align: center; white-space: nowrap; color: var(--on-bar) }
.path > div { min-width: 1px; overflow: hidden; container-type: inline-size }
@container (max-width: 64px) { .wide { display: none } }
@container (max-width: 36px) { .medium { display: none } }
@container (max-width: 17px) { .narrow { display: none } }
.stage { display: grid; grid-template-columns: 1.1fr 1.2fr 1.3fr .8fr; gap: 2px 28px;
  padding: 9px 0; border-top: 1px solid var(--line) }
.stage > * { min-width: 0 }
.stage small { display: block }
.stage.heading { padding: 0 0 4px; border: 0; font-size: 12px; color: var(--soft) }
.stage .where { grid-column: 2 / -1 }
.figures { display: flex; justify-content: space-between; gap: 8px; font-size: 12px }
.bar { display: flex; height: 7px; margin: 2px 0 4px; border-radius: 2px; overflow: hidden }
.bar.budget { background: var(--line) }
.bar i { flex: none; min-width: 1px }
@media (max-width: 920px) {
  .stage { grid-template-columns: 1fr } .stage.heading { display: none }
  .stage .where { grid-column: 1 } }
table { width: 100%; border-collapse: collapse }
td { padding: 5px 16px 5px 0; border-top: 1px solid var(--line); vertical-align: top }
td.tight { width: 1%; white-space: nowrap }
td.number { text-align: right }
)css";
}

}  // namespace baton

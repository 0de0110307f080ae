// What sticks below the toolbar must know its height, which grows as its buttons wrap.
const bar = document.querySelector(".toolbar");
const toolbarHeight = () => (getComputedStyle(bar).position === "sticky" ? bar.offsetHeight : 0);
const measure = () => document.documentElement.style.setProperty("--toolbar", `${toolbarHeight()}px`);
new ResizeObserver(measure).observe(bar);
measure();


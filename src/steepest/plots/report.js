"use strict";
// Draws the report's charts, and plays the run on all of them at once.
(async () => {
  const element = (id) => document.getElementById(id);
  const { charts, frames, stepName } = JSON.parse(element("content").textContent);
  const slider = element("step");
  const last = frames.length - 1;
  const pause = Math.min(600, 10000 / frames.length);
  const config = { responsive: true, displaylogo: false, showSendToCloud: false, typesetMath: false, scrollZoom: false };
  const boxes = [...element("legend").querySelectorAll("input")];
  let timer = null;

  function show(place) {
    slider.value = place;
    const until = frames[slider.value];
    element("frame").textContent = `${stepName} ${until.toLocaleString("en")}`;
    for (const [id, chart] of Object.entries(charts)) draw(id, chart, until);
  }

  function draw(id, { data, layout, moving, marks }, until) {
    const isShown = (line) => boxes[line]?.checked ?? true;
    const reached = (iteration) => iteration.findLastIndex((each) => each <= until) + 1;
    const update = {};
    for (const { trace, line, iteration } of moving) {
      for (const axis of ["x", "y", "z"].filter((name) => name in data[trace])) {
        (update[axis] ??= []).push(data[trace][axis].slice(0, iteration ? reached(iteration) : undefined));
      }
      (update.visible ??= []).push(isShown(line));
    }
    // Annotations lie over the chart, so that no part of a surface can hide them.
    const annotations = marks.flatMap(({ line, iteration, points, style }) => {
      const point = points[reached(iteration) - 1];
      if (!isShown(line) || !point || point.includes(null)) return [];
      return [{ ...style, ...Object.fromEntries(point.map((value, axis) => ["xyz"[axis], value])) }];
    });
    // Plotly notes the camera only when the mouse is released, and a redraw would jump back to that.
    const camera = element(id)._fullLayout.scene?._scene?.getCamera();
    const changes = layout.scene ? { "scene.annotations": annotations, "scene.camera": camera } : { annotations };
    Plotly.update(id, update, changes, moving.map(({ trace }) => trace));
  }

  function stop() {
    clearTimeout(timer);
    timer = null;
    element("play").textContent = "Play";
  }

  // Where drawing is slow, a long run skips frames and so keeps its pace.
  function play(place) {
    const began = performance.now();
    element("play").textContent = "Pause";
    show(place);
    const due = () => (last > 30 ? Math.max(1, Math.floor((performance.now() - began) / pause)) : 1);
    if (place < last) timer = setTimeout(() => play(Math.min(place + due(), last)), pause);
    else stop();
  }

  function move(by) {
    stop();
    show(slider.valueAsNumber + by);
  }

  // Plotly keeps and changes what it is given, and the whole paths are needed again.
  for (const [id, { data, layout }] of Object.entries(charts)) {
    // A narrow box would cut off the sides of the surface, so the camera steps back.
    const { clientWidth, clientHeight } = element(id);
    const eye = layout.scene?.camera.eye ?? {};
    for (const axis in eye) eye[axis] *= Math.max(1, (1.4 * clientHeight) / clientWidth);
    await Plotly.newPlot(id, structuredClone(data), layout, config);
  }
  slider.max = last;
  for (const box of boxes) box.onchange = () => show(slider.valueAsNumber);
  slider.oninput = () => move(0);
  element("back").onclick = () => move(-1);
  element("forward").onclick = () => move(1);
  element("play").onclick = () => (timer ? stop() : play(slider.valueAsNumber < last ? slider.valueAsNumber : 0));
  show(last);
  document.body.classList.add("ready");
})();

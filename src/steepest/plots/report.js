"use strict";
// Draws the report's charts, and plays the run on all of them at once.
(async () => {
  const element = (id) => document.getElementById(id);
  const { charts, moments, stepName } = JSON.parse(element("content").textContent);
  const slider = element("step");
  const last = moments.length - 1;
  const pause = Math.min(600, 10000 / moments.length);
  const config = { responsive: true, displaylogo: false, showSendToCloud: false, typesetMath: false };
  let timer = null;

  function show(place) {
    slider.value = place;
    const until = moments[slider.value];
    element("moment").textContent = `${stepName} ${until.toLocaleString("en")}`;
    for (const [id, chart] of Object.entries(charts)) {
      const update = {};
      for (const { trace, iteration, head } of chart.moving) {
        const count = iteration.findLastIndex((each) => each <= until) + 1;
        for (const axis of ["x", "y", "z"].filter((name) => name in chart.data[trace])) {
          (update[axis] ??= []).push(chart.data[trace][axis].slice(head ? count - 1 : 0, count));
        }
      }
      // Plotly notes the camera only when the mouse is released, and a redraw would jump back to that.
      const camera = element(id)._fullLayout.scene?._scene?.getCamera();
      Plotly.update(id, update, camera ? { "scene.camera": camera } : {}, chart.moving.map(({ trace }) => trace));
    }
  }

  function stop() {
    clearTimeout(timer);
    timer = null;
    element("play").textContent = "Play";
  }

  // Where drawing is slow, a long run skips moments and so keeps its pace.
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
    await Plotly.newPlot(id, structuredClone(data), layout, config);
  }
  slider.max = last;
  slider.oninput = () => move(0);
  element("back").onclick = () => move(-1);
  element("forward").onclick = () => move(1);
  element("play").onclick = () => (timer ? stop() : play(slider.valueAsNumber < last ? slider.valueAsNumber : 0));
  show(last);
  document.body.classList.add("ready");
})();
